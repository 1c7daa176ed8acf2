# R checks for the results of jobs that it has submitted, at intervals that grow to two minutes.
# Run: R --no-save --quiet --file=$PROGRAM >batch.Rout 2>&1 & sleep 1; echo READY; wait $!
# State: idle
results <- sprintf("results/%d.rds", 1:20)
interval <- 5
while (!all(file.exists(results))) {
  Sys.sleep(interval)
  interval <- min(2 * interval, 120)
}
summary(sapply(results, readRDS))
