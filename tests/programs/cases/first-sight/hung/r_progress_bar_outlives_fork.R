# A forked job fails before it has reported every task, and the progress bar waits for the rest.
# Run: Rscript $PROGRAM 2>&1 | tee analysis.log
# State: stuck
# Source: https://github.com/kvnkuang/pbmcapply/issues/38
library(parallel)

path <- tempfile()
progress <- fifo(path, "w+b", blocking = TRUE)
unlink(path)
job <- mcparallel(for (gene in 1:20) {
  fit <- lm(rnorm(50) ~ seq_len(if (gene == 12) 49 else 50))
  writeBin(gene, progress)
})
bar <- txtProgressBar(max = 20, style = 3)
cat("READY\n")
for (gene in 1:20) setTxtProgressBar(bar, readBin(progress, "integer")) # FAULT
mccollect(job)
