# One child of mclapply is stopped, and R waits for its result.
# Run: Rscript $PROGRAM
# State: stuck
library(parallel)

bootstrap <- function(seed) {
  if (seed == 2) {
    cat("READY\n")
    tools::pskill(Sys.getpid(), tools::SIGSTOP) # FAULT
  }
  mean(rnorm(100))
}
print(mclapply(1:2, bootstrap, mc.cores = 2))
