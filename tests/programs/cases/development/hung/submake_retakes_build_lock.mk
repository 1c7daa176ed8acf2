# A recipe holds a lock around a recursive make, whose own recipe takes the same lock.
# The lock's file has no name left, so nothing outside the job can reach it.
# Run: exec 8>lock; rm lock; make --silent --jobs=2 --file=$PROGRAM
# State: stuck
all:
	flock /dev/fd/8 $(MAKE) --file=$(firstword $(MAKEFILE_LIST)) index

index:
	echo READY; flock /dev/fd/8 touch $@ # FAULT
