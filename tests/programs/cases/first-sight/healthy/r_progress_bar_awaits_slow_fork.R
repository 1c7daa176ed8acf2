# A progress bar waits for the next report of a forked job, which permutes each gene for hours.
# Run: Rscript $PROGRAM 2>&1 | tee analysis.log
# State: progressing
library(parallel)

path <- tempfile()
progress <- fifo(path, "w+b", blocking = TRUE)
unlink(path)
job <- mcparallel(for (gene in 1:20) {
  expression <- rnorm(200)
  extreme <- 0
  for (permutation in 1:1e9) extreme <- extreme + (cor(sample(expression), 1:200) > 0.2)
  writeBin(gene, progress)
})
bar <- txtProgressBar(max = 20, style = 3)
cat("READY\n")
for (gene in 1:20) setTxtProgressBar(bar, readBin(progress, "integer"))
mccollect(job)
