# One forked task waits for a remote table, and the other has finished.
# Run: Rscript $PROGRAM
# State: idle
# Outside: python3 $OUTSIDE/slow_service.py
library(parallel)
fetch <- function(part) {
  if (part == 1) return("cached")
  port <- as.integer(Sys.getenv("PORT"))
  readLines(socketConnection("127.0.0.1", port, blocking = TRUE, timeout = 7200), 1)
}
cat("READY\n")
mclapply(1:2, fetch, mc.cores = 2)
