# The cases of paper_cases.py, written in R from the raw columns. Usage: Rscript paper.R DATA.csv EXPECTED.csv
library(estimatr)

paths <- commandArgs(trailingOnly = TRUE)
data <- read.csv(paths[1])
results <- list()

add <- function(case, outcome, fit, contrasts, subgroup = "", estimand = "") {
  terms <- names(contrasts)
  results[[length(results) + 1]] <<- data.frame(
    case, outcome, estimand, contrast = unname(contrasts), subgroup, effect = signif(coef(fit)[terms], 10),
    standard_error = signif(fit$std.error[terms], 10), p_value = signif(fit$p.value[terms], 6)
  )
}
compute_weights <- function(block, arm) ave(block, block, FUN = length) / ave(block, block, arm, FUN = length)
observed <- data[!is.na(data$y), ]

# With each level's indicator centered on 1 over the number of levels, the coefficients are the factorial effects.
rows <- transform(
  observed, s = seed - 1 / 2, small = (loan == "small") - 1 / 3, large = (loan == "large") - 1 / 3, x = pre - mean(pre),
  weight = compute_weights(region, paste(seed, loan))
)
add("factorial", "y", lm_robust(y ~ s * (small + large) * x + factor(region), rows, weights = weight), c(
  s = "seed", small = "loan: small - none", large = "loan: large - none",
  "s:small" = "seed x (loan: small - none)", "s:large" = "seed x (loan: large - none)"
))

rows <- transform(observed, a = a - 1 / 2, b = b - 1 / 2, c = c - 1 / 2)
add("clustered_factorial", "y", lm_robust(y ~ a * b * c, rows, clusters = village), c(
  a = "a", c = "c", "b:c" = "b x c", "a:b:c" = "a x b x c"
))

for (level in c("f", "m")) {
  rows <- observed[observed$sex == level, ]
  rows <- transform(rows, arm = relevel(factor(loan), "none"), x = pre - mean(pre), weight = compute_weights(region, loan))
  fit <- lm_robust(y ~ arm * x + factor(region), rows, weights = weight)
  add("category", "y", fit, c(armsmall = "small - none", armlarge = "large - none"), paste("sex:", level))
  add("member_subgroups", "y", lm_lin(y ~ a, ~pre, rows, clusters = village), c(a = "treatment - control"), paste("sex:", level))
}
rows <- transform(observed, male = 1 * (sex == "m"), x = pre - ave(pre, sex))
add("member_subgroups", "y", lm_robust(y ~ a * male * x, rows, clusters = village), c("a:male" = "interaction"))

cuts <- quantile(data$pre, 1:2 / 3)
names <- c(paste("up to", cuts[1]), paste0("over ", cuts[1], ", up to ", cuts[2]), paste("over", cuts[2]))
for (level in 1:3) {
  rows <- observed[cut(observed$pre, c(-Inf, cuts, Inf), labels = FALSE) == level, ]
  add("terciles", "y", lm_robust(y ~ seed, rows), c(seed = "treatment - control"), paste("pre:", names[level]))
}

standardize <- function(y) (y - mean(y[data$seed == 0], na.rm = TRUE)) / sd(y[data$seed == 0], na.rm = TRUE)
data$index <- rowMeans(cbind(standardize(data$y), -standardize(data$debt), standardize(data$z)), na.rm = TRUE)
add("index", "index", lm_lin(index ~ seed, ~pre, data[!is.na(data$index), ]), c(seed = "treatment - control"))

data$mean <- rowMeans(data[c("y", "z")], na.rm = TRUE)
add("rounds", "mean", lm_lin(mean ~ a, ~pre, data[!is.na(data$mean), ], clusters = village), c(a = "treatment - control"))

# The Wald ratio's standard error is that of the effect on the structural residual, over the first stage.
rows <- data[!is.na(data$z), ]
fit <- iv_robust(z ~ planted | seed, rows)
rows$residual <- rows$z - coef(fit)["planted"] * rows$planted
fit$std.error["planted"] <- lm_robust(residual ~ seed, rows)$std.error["seed"] / coef(lm(planted ~ seed, rows))["seed"]
add("take_up", "z", fit, c(planted = "treatment - control"), estimand = "cace")

write.csv(do.call(rbind, results), paths[2], row.names = FALSE)
