# Rscript deseq2_vst.R COUNTS.csv OUT.csv: DESeq2's size factors, and under them its stabilised values.
suppressMessages(library(DESeq2))
paths <- commandArgs(trailingOnly = TRUE)
counts <- as.matrix(read.csv(paths[1], row.names = 1))
data <- DESeqDataSetFromMatrix(counts, data.frame(sample = colnames(counts)), ~1)
data <- estimateSizeFactors(data, type = if (sum(rowSums(counts == 0) == 0) < 20) "poscounts" else "ratio")
# vst() stops if under 1,000 genes have a mean above 5, and points to its slower form.
many <- sum(rowMeans(counts(data, normalized = TRUE)) > 5) >= 1000
values <- assay(if (many) vst(data) else varianceStabilizingTransformation(data))
write.csv(round(rbind(size_factor = sizeFactors(data), values), 6), paths[2])
