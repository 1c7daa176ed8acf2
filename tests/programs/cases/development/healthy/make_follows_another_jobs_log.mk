# A recipe follows another job's log until it says that the mesh is complete.
# Run: make --silent --jobs=2 --file=$PROGRAM
# State: idle
report: mesh
	touch $@

mesh:
	touch mesher.log; echo READY; tail -f mesher.log | grep -m 1 complete >$@
