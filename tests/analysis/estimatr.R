# The method page's regression, written in R from raw columns. Usage: Rscript estimatr.R DATA.csv EXPECTED.csv
library(estimatr)

count_distinct <- function(values) length(unique(values))

# Returns one baseline's columns, with the mean in each gap and an indicator where over 10% are missing.
encode_baseline <- function(values) {
  is_missing <- is.na(values)
  columns <- if (is.numeric(values)) cbind(values) else outer(values, sort(unique(values))[-1], "==") * 1
  columns <- apply(columns, 2, function(column) replace(column, is_missing, mean(column, na.rm = TRUE)))
  if (mean(is_missing) > 0.1) cbind(columns, is_missing) else columns
}

# Takes each baseline whole, up to one column for every 10 units at its level.
select_covariates <- function(data) {
  selected <- matrix(0, nrow(data), 0)
  unit_level_count <- 0
  for (name in na.omit(strsplit(data$covariates[1], " ")[[1]])) {
    columns <- encode_baseline(data[[name]])
    is_unit_level <- all(tapply(data[[name]], data$unit, count_distinct) == 1)
    if (ncol(selected) + ncol(columns) > nrow(data) %/% 10) next
    if (is_unit_level && unit_level_count + ncol(columns) > count_distinct(data$unit) %/% 10) next
    unit_level_count <- unit_level_count + is_unit_level * ncol(columns)
    selected <- cbind(selected, columns)
  }
  unname(selected)
}

fit_case <- function(data) {
  cluster_weight <- data$cluster_weight[1]
  data$arm <- relevel(factor(data$arm), "c")
  size <- ave(data$unit, data$unit, FUN = length)
  stratum <- paste(data$site, data$stratum)
  omits_strata <- cluster_weight == "members" && count_distinct(size) > 1 && count_distinct(data$stratum) > 1 &&
    count_distinct(data$unit) < 10 * count_distinct(stratum)
  data$cluster <- if (omits_strata && count_distinct(stratum) >= 10) stratum else data$unit
  data$block <- paste(data$period, data$site, if (omits_strata) data$probability else data$stratum)

  last_periods <- tapply(data$period, data$arm, max)
  enrolling_count <- sapply(data$period, function(period) sum(last_periods >= period))
  target <- if (cluster_weight == "equal") 1 / size else rep(1, nrow(data))
  block_size <- ave(data$unit, data$block, FUN = count_distinct)
  cell_size <- ave(data$unit, data$block, data$arm, FUN = count_distinct)
  data$weight <- target * block_size / cell_size / enrolling_count

  covariates <- select_covariates(data)
  data$x <- sweep(covariates, 2, colSums(covariates * target) / sum(target))
  smallest_arm_size <- min(tapply(data$unit, data$arm, count_distinct))
  has_separate_slopes <- ncol(covariates) > 0 && smallest_arm_size >= 10 * ncol(covariates)
  # A block of one subject is fitted exactly, and HC2 would divide 0 by 0.
  if (cluster_weight == "none") data <- data[block_size > 1, ]
  formula <- reformulate(c(
    "arm", if (ncol(covariates) > 0) "x", if (has_separate_slopes) "arm:x",
    if (count_distinct(data$block) > 1) "factor(block)"
  ), "outcome")
  cr2 <- lm_robust(formula, data, weights = weight, clusters = cluster)
  fit <- if (cluster_weight == "none") lm_robust(formula, data, weights = weight) else cr2
  terms <- 2:nlevels(data$arm)
  data.frame(
    case = data$case[1], treatment = levels(data$arm)[terms], effect = signif(fit$coefficients[terms], 10),
    standard_error = signif(fit$std.error[terms], 10), cr2_error = signif(cr2$std.error[terms], 10),
    degrees_of_freedom = signif(cr2$df[terms], 7), has_separate_slopes = as.integer(has_separate_slopes)
  )
}

paths <- commandArgs(trailingOnly = TRUE)
data <- read.csv(paths[1], na.strings = "")
write.csv(do.call(rbind, lapply(split(data, data$case), fit_case)), paths[2], row.names = FALSE, quote = FALSE)
