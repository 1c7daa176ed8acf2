# One worker still runs its Markov chain, while the other and their master wait on sockets.
# Run: Rscript $PROGRAM
# State: progressing
library(parallel)
cluster <- makeForkCluster(2, port = as.integer(Sys.getenv("PORT")))
chain <- function(steps) {
  x <- 0
  for (step in seq_len(steps)) {
    proposal <- x + rnorm(1)
    if (runif(1) < dnorm(proposal) / dnorm(x)) x <- proposal
  }
  x
}
cat("READY\n")
clusterApplyLB(cluster, c(100, 2e9), chain)
