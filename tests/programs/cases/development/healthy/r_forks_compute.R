# R waits for two children of mclapply, one of which resamples for hours.
# Run: Rscript $PROGRAM
# State: progressing
library(parallel)

resample <- function(rounds) {
  total <- 0
  for (round in seq_len(rounds)) total <- total + median(rnorm(1000))
  total
}
cat("READY\n")
print(mclapply(c(1, 1e9), resample, mc.cores = 2))
