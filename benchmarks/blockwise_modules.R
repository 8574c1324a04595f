# Runs WGCNA's blockwiseModules in one block on each job of a TSV (columns: expression, labels, arguments),
# writes each job's labels, and prints the seconds that the call itself took.
suppressMessages(library(WGCNA))
jobs <- read.delim(commandArgs(trailingOnly = TRUE)[1], quote = "")
for (i in seq_len(nrow(jobs))) {
    x <- t(as.matrix(read.csv(jobs$expression[i], row.names = 1)))
    call <- str2lang(paste0("blockwiseModules(x, numericLabels = TRUE, maxBlockSize = 46000, ", jobs$arguments[i], ")"))
    seconds <- system.time(capture.output(result <- eval(call)))[["elapsed"]]
    write.csv(data.frame(module = result$colors), jobs$labels[i], row.names = FALSE)
    cat(seconds, "\n")
}
