# A forked child inherits the cluster's socket and reads the reply that its parent then waits for.
# Run: R_PARALLEL_PORT=$PORT Rscript $PROGRAM
# State: stuck
library(parallel)

cluster <- makeCluster(1, master = "127.0.0.1")
parallel:::sendCall(cluster[[1]], function(draws) mean(rnorm(draws)), list(1000))
preview <- mccollect(mcparallel(parallel:::recvResult(cluster[[1]])))
cat("READY\n")
estimate <- parallel:::recvResult(cluster[[1]]) # FAULT
stopCluster(cluster)
