# make waits for a free slot, while one recipe computes and another sleeps.
# Run: make --silent --jobs=2 --file=$PROGRAM
# State: progressing
all: checksum embargo report

checksum:
	echo READY; head --bytes=100T /dev/zero | sha256sum >$@

embargo:
	sleep 3600

report:
	touch $@
