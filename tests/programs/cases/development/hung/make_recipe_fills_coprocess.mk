# A recipe writes all of its input to a filter before it reads any output, so both pipes fill.
# Run: make --silent --jobs=2 --file=$PROGRAM
# State: stuck
SHELL := bash

all: header body

header:
	touch $@

body:
	coproc tr 0-9 a-j; echo READY; seq 1000000 >&$${COPROC[1]} # FAULT
