# A recipe checks every minute whether a file has come back from tape.
# Run: make --silent --jobs=2 --file=$PROGRAM 2>&1 | tee make.log
# State: idle
report: counts recalled
	cat $^ >$@

counts:
	seq 1000 | wc -l >$@

recalled:
	echo READY; until test -e archive/run42.tar; do sleep 60; done; cp archive/run42.tar $@
