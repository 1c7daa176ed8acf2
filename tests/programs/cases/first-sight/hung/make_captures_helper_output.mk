# A recipe captures the output of a step whose background helper keeps the pipe open. The helper
# ends only when the recipe closes its control pipe, which the recipe would do next.
# Run: make --silent --jobs=2 --file=$PROGRAM 2>&1 | tee make.log
# State: stuck
# Source: https://github.com/python/cpython/issues/75893
SHELL := bash

report: counts version
	cat $^ >$@

counts:
	seq 1000 | wc -l >$@

version:
	echo READY; mkfifo control; exec 3<>control 4<control; rm control; \
	version=$$(cat <&4 3>&- & echo 2.1); exec 3>&-; echo "$$version" >$@ # FAULT
