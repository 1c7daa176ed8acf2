# A cluster's worker runs a tool that waits for a lock, which another job holds.
# Outside: flock library.lock sh -c 'echo READY; exec sleep 3600'
# Run: R_PARALLEL_PORT=$PORT Rscript $PROGRAM
# State: idle
library(parallel)

cluster <- makeCluster(1, master = "127.0.0.1")
cat("READY\n")
print(clusterEvalQ(cluster, system2("flock", c("library.lock", "ls"), stdout = TRUE)))
stopCluster(cluster)
