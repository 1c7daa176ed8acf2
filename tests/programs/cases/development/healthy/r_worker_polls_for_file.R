# R waits for its cluster's worker, which looks for a file every few seconds.
# Run: Rscript $PROGRAM
# State: idle
library(parallel)

cluster <- makePSOCKcluster(1, master = "127.0.0.1", port = as.integer(Sys.getenv("PORT")))
cat("READY\n")
clusterEvalQ(cluster, while (!file.exists("counts.csv")) Sys.sleep(5))
