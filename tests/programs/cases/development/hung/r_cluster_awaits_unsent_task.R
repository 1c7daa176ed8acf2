# R asks a worker for a result before it has sent a task, so each reads from the other.
# Run: Rscript $PROGRAM
# State: stuck
library(parallel)

cluster <- makePSOCKcluster(1, master = "127.0.0.1", port = as.integer(Sys.getenv("PORT")))
cat("READY\n")
print(unserialize(cluster[[1]]$con)) # FAULT
