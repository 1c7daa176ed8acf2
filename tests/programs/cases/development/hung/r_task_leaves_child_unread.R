# Forked tasks feed a tool whose output goes to a pipe that the script reads only after R ends.
# Run: coproc Rscript $PROGRAM; wait $COPROC_PID; cat <&"${COPROC[0]}"
# State: stuck
library(parallel)
message("READY")
invisible(mclapply(1:2, function(part) {
  tool <- pipe("tr 0-9 a-j", "w")
  writeLines(as.character(1:200000), tool) # FAULT
  close(tool)
}, mc.cores = 2))
