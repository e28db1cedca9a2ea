# The moderated t-test of each arm against the first, from R's lm and limma. It shares no code with Ablata.
# Reads study, arm, seed, value; writes a row for each comparison. See versus_limma.py.
suppressMessages(library(limma))
runs <- read.csv(file("stdin"))

fit <- function(values) {
  arm <- factor(row(values))
  seed <- factor(col(values))
  if (nrow(values) > 1) lm(c(values) ~ arm + seed) else lm(c(values) ~ seed)
}

one_study <- function(study) {
  values <- tapply(study$value, study[c("arm", "seed")], identity)
  differences <- sweep(values[-1, , drop = FALSE], 2, values[1, ])
  model <- lmFit(differences)
  spread <- apply(values, 1, sd)
  pools <- t(sapply(2:nrow(values), function(arm) {
    kept <- which(spread <= max(3 * spread[c(1, arm)], abs(model$coefficients[arm - 1])))
    whole <- fit(values[kept, ])
    noisier <- sapply(c(1, arm), function(one) {
      rest <- fit(values[setdiff(kept, one), , drop = FALSE])
      if (rest$df.residual == 0) return(1)
      own <- whole$df.residual - rest$df.residual
      ratio <- (deviance(whole) - deviance(rest)) / own / sigma(rest)^2
      pf(ratio, own, rest$df.residual, lower.tail = FALSE)
    })
    c(variance = 2 * sigma(whole)^2, df = whole$df.residual, tail = min(noisier))
  }))
  own <- model$df.residual
  most <- ifelse(own < 2, 1, if (min(pools[, "tail"]) * nrow(pools) < 0.05) 4 else 8)
  prior_df <- pmin(pmax(pools[, "df"] - 2 * own, 0), most) * pmin(pools[, "tail"] / 0.15, 1)
  variance <- limma:::.squeezeVar(model$sigma^2, own, pools[, "variance"], prior_df)
  error <- model$stdev.unscaled[, 1] * sqrt(pmax(variance, pools[, "variance"] * pmin(2 / own, 1)))
  p <- 2 * pt(-abs(model$coefficients[, 1]) / error, own + prior_df)
  adjusted <- p.adjust(p, "BH")
  half <- error * qt(1 - 0.025 * max(sum(adjusted <= 0.05), 1) / length(p), own + prior_df)
  stock <- suppressWarnings(eBayes(model, robust = TRUE))$p.value[, 1]
  data.frame(se = error, df = own + prior_df, p = p, p_adjusted = adjusted,
             ci_high = model$coefficients[, 1] + half, stock = p.adjust(stock, "BH"))
}

write.csv(do.call(rbind, lapply(split(runs, runs$study), one_study)), row.names = FALSE)
