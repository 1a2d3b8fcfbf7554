# Rscript study_peers.R ANSWERS.csv SLOPES.csv
# Fits mirt's nominal model to options coded 0, 1, ... and writes their slopes, item after item.
suppressMessages(library(mirt))
paths <- commandArgs(trailingOnly = TRUE)
answers <- read.csv(paths[1])
fit <- mirt(answers, 1, itemtype = "nominal", verbose = FALSE)
slopes <- lapply(coef(fit)[names(answers)], function(p) p[1, "a1"] * p[1, grep("^ak", colnames(p))])
write.csv(data.frame(slope = unlist(slopes), converged = extract.mirt(fit, "converged")), paths[2], row.names = FALSE)
