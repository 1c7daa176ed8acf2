# Forked workers inherit a pipe to gzip, so closing it waits for a gzip that sees no end of file.
# Run: Rscript $PROGRAM
# State: stuck
library(parallel)
output <- pipe("gzip >fits.gz", "w")
cluster <- makeForkCluster(2, port = as.integer(Sys.getenv("PORT")))
writeLines(format(parSapply(cluster, 1:10, sqrt)), output)
cat("READY\n")
close(output) # FAULT
stopCluster(cluster)
