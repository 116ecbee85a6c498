{% from "package/headings.txt" import format_heading %}
{% macro wrap(items, separator) %}{{ items | batch(4) | map("join", separator ~ " ") | join(separator ~ "\n    ") }}{% endmacro %}
{% macro read_outcome(outcome, frame) %}{{ ("cap_values(%s$%s)" if outcome.cap else "%s$%s") % (frame, dataset.columns[outcome.name]) }}{% endmacro %}
{% macro call_lm_robust(specification, data="rows") -%}
lm_robust(model, data = {{ data }}, weights = weight, {{
  'clusters = paste(%s), se_type = "CR2"' % stratum_columns | join(", ") if specification.regression.blocking.clusters_by_stratum
  else 'clusters = id, se_type = "CR2"' if is_clustered else 'se_type = "HC2"' }})
{%- endmacro %}
# Reproduces the effects and standard errors in estimates.csv from data.csv, and stops if one differs.
# Run it in this directory, with: Rscript analysis.R
{% if not specifications %}
cat("There is no effect with a standard error.\n")
{% else %}
library(estimatr)

read_table <- function(file) {
  table <- read.csv(file, na.strings = "", encoding = "UTF-8", check.names = FALSE)
  # Remove the byte order mark, which a file with non-ASCII text has for Excel, from the first name.
  names(table)[1] <- gsub("[^a-z_]", "", names(table)[1], useBytes = TRUE)
  table
}

data <- read_table("data.csv")
reported <- read_table("estimates.csv")
data$arm <- factor(data$arm_number) # The control is 0.

# The weight is the block's size over the arm's count in the block{{ ", both counted in clusters" if is_clustered }}.
{% set assignment = "weight <- " if last_periods or weighs_clusters_equally else "" %}
compute_weights <- function(rows) {
  {% if is_clustered %}
  {{ assignment }}ave(rows$unit_share, rows$block, FUN = sum) / ave(rows$unit_share, rows$block, rows$arm, FUN = sum)
  {% else %}
  {{ assignment }}ave(rows$id, rows$block, FUN = length) / ave(rows$id, rows$block, rows$arm, FUN = length)
  {% endif %}
  {% if last_periods %}
  # Arms were dropped after these periods. Divide by the number of arms that enrolled in the row's period.
  last_periods <- c({{ last_periods | join(", ") }})
  weight <- weight / ({{ arm_count }} - rowSums(outer(rows$period, last_periods, ">")))
  {% endif %}
  {% if weighs_clusters_equally %}
  # Clusters count equally, so divide by the cluster's size.
  weight * rows$unit_share
  {% elif last_periods %}
  weight
  {% endif %}
}
{% if has_caps %}

# Winsorize at the pooled percentiles, unless they are equal.
cap_values <- function(y) {
  offset <- round({{ capped_share }} * (sum(!is.na(y)) - 1))
  limits <- sort(y)[c(1 + offset, sum(!is.na(y)) - offset)]
  if (isTRUE(limits[1] < limits[2])) pmin(pmax(y, limits[1]), limits[2]) else y
}
{% endif %}
{% if specifications | selectattr("terms") | list %}

# Replace missing values by the mean of the others, and center on the mean over all arms' {{ "clusters" if weighs_clusters_equally else "rows" }}.
# Scaling to unit variance changes no effect, and keeps the fit well conditioned.
prepare_covariate <- function(x, rows) {
  x[is.na(x)] <- mean(x, na.rm = TRUE)
  (x - {{ "weighted.mean(x, rows$unit_share)" if weighs_clusters_equally else "mean(x)" }}) / sd(x)
}
{% endif %}
{% if specifications | selectattr("omits_rows") | list %}

# A row with leverage 1, such as the only one in its block or category, changes no effect but makes HC2 NaN.
omit_exact_fits <- function(rows, model) {
  leverage <- hat(sqrt(rows$weight) * model.matrix(model, droplevels(rows)), intercept = FALSE)
  rows[leverage < 1 - {{ exact_fit_tolerance }}, ]
}
{% endif %}

# Print one column of estimates.csv beside its recomputed values, and stop unless they agree to six digits.
check_column <- function(expected, column, recomputed, scale = expected$standard_error + 1e-5 * max(abs(rows$y))) {
  subgroup <- ifelse(is.na(expected$subgroup), "", paste0(", ", expected$subgroup))
  cat(sprintf(
    "%s%s, %s, %s, %s: reported %.10g, recomputed %.10g\n",
    expected$outcome, subgroup, expected$estimand, expected$contrast, column, expected[[column]], recomputed
  ), sep = "")
  is_equal <- abs(recomputed - expected[[column]]) <= 1e-6 * scale
  if (!isTRUE(all(is_equal | is.na(expected[[column]])))) stop(column, " differs from estimates.csv")
}
{% if specifications | selectattr("other_contrasts") | list %}

# Check a weighted sum of the treatments' coefficients against a row of estimates.csv.
check_contrast <- function(fit, row_number, weights, limit = Inf) {
  terms <- names(weights)
  check_column(reported[row_number, ], "effect", min(max(sum(weights * coef(fit)[terms]), -limit), limit))
  check_column(reported[row_number, ], "standard_error", sqrt(drop(weights %*% vcov(fit)[terms, terms] %*% weights)))
}
{% endif %}
{% if composites %}

# A composite is the mean of the components that a row has{{ ". An index takes their z-scores against the control, signed by their goals" if composites | selectattr("aggregate", "eq", "index") | list }}.
{% if composites | selectattr("aggregate", "eq", "index") | list %}
standardize <- function(y) (y - mean(y[data$arm == 0], na.rm = TRUE)) / sd(y[data$arm == 0], na.rm = TRUE)
{% endif %}
{% for composite, components in composites.items() %}
data${{ dataset.columns[composite.name] }} <- rowMeans(na.rm = TRUE, cbind(
  {% for component in components %}
  {{ ("-standardize(%s)" if component.direction < 0 else "standardize(%s)") % read_outcome(component, "data") if composite.aggregate == "index" else read_outcome(component, "data") }}{{ "," if not loop.last }}
  {% endfor %}
))
{% endfor %}
{% endif %}
{% if time_summaries %}
{% include "package/times.R" %}
{% endif %}
{% for specification in specifications %}
{% set kind, regression, model = specification.kind, specification.regression, specification.model %}
{% set outcome = dataset.get_column(specification.variable) %}
{% set take_up = kind == "cace" and dataset.columns[regression.design.outcome_named(regression.design.take_up).name] %}
{% set subgroup = specification.subgroup_variable and dataset.columns["subgroup", specification.subgroup_variable] %}
{% set covariates = dataset.list_columns(specification.terms) %}
{% set is_binary = kind == "attrition" or specification.outcome and specification.outcome.model.is_proportion %}

# {{ format_heading(specification, dataset) }}

{% if kind == "attrition" %}
rows <- data
rows$y <- as.numeric(is.na(rows${{ dataset.columns.get(("days", specification.variable), outcome) }}))
{% else %}
rows <- data[!is.na(data${{ outcome }}){{ " & data$in_balance == 1" if kind == "balance" and dataset.has_balance_rows }}, ]
rows$y <- {{ read_outcome(specification.outcome, "rows") if specification.outcome else "rows$" ~ outcome }}
{% endif %}
{% if subgroup %}
rows <- droplevels(rows[rows${{ subgroup }} %in% {{ specification.subgroup_code }}, ])
{% endif %}
{% if take_up %}
rows <- rows[!is.na(rows${{ take_up }}), ]
{% endif %}
{% if is_clustered %}
rows$unit_share <- 1 / ave(rows$id, rows$id, FUN = length) # The rows of a cluster sum to 1.
{% endif %}
rows$block <- {% for factor in regression.block_factors %}{{ "paste(" if loop.first }}rows${{ block_columns[factor] }}{{ ")" if loop.last else ", " }}{% else %}1{% endfor +%}
rows$weight <- compute_weights(rows)
{% if covariates %}
covariates <- c({{ wrap(covariates | map("tojson") | map("string"), ",") }})
rows[covariates] <- lapply(rows[covariates], prepare_covariate, rows)
{% endif %}
model <- y ~ arm
{%- if covariates and regression.fit.has_separate_slopes[0] %} * ({{ wrap(covariates, " +") }})
{%- elif covariates %} + {{ wrap(covariates, " +") }}{% endif %}
{{- " + factor(block)" if regression.block_factors }}
{% if specification.omits_rows %}
rows <- omit_exact_fits(rows, model)
{% if regression.block_factors and specification.block_count == 1 %}
model <- update(model, ~ . - factor(block)) # One block remains.
{% endif %}
{% endif %}
fit <- {{ call_lm_robust(specification) }}

expected <- reported[c({{ specification.against_control | map(attribute="row_number") | join(", ") }}), ]
terms <- c({% for contrast in specification.against_control %}"arm{{ contrast.weights | first }}"{{ ", " if not loop.last }}{% endfor %})
{% if take_up %}
# The Wald ratio divides by the first stage, which is the same model's effect on take-up.
first_stage <- coef(update(fit, data = replace(rows, "y", rows${{ take_up }})))[terms]
ratio <- coef(fit)[terms] / first_stage
check_column(expected, "effect", ratio)
# By the delta method, its standard error is that of the effect on y - ratio * take-up, over the first stage.
for (index in seq_along(terms)) {
  residual_fit <- update(fit, data = replace(rows, "y", rows$y - ratio[index] * rows${{ take_up }}))
  check_column(expected[index, ], "standard_error", residual_fit$std.error[terms[index]] / abs(first_stage[index]))
}
{% else %}
{% set limit = 1 if is_binary else specification.outcome and specification.outcome.horizon_days %}
{% set clip = "pmin(pmax(%%s, -%r), %r)" % (limit, limit) if limit else "%s" %}
{% if limit %}
# A difference in {{ "proportions is reported within -1 and 1" if is_binary else "restricted means is reported within the horizon" }}.
{% endif %}
check_column(expected, "effect", {{ clip % "coef(fit)[terms]" }})
check_column(expected, "standard_error", fit$std.error[terms])
{% for contrast in specification.other_contrasts %}
check_contrast(fit, {{ contrast.row_number }}, c({% for number, weight in contrast.weights.items() %}arm{{ number }} = {{ "%.17g" % weight }}{{ ", " if not loop.last }}{% endfor %}){{ ", limit = %r" % limit if limit and contrast.record.estimand == "between_treatments" }})
{% endfor %}
{% if specification.checks_degrees_of_freedom %}
{% set cr2_fit = "fit" if is_clustered else "cr2_fit" %}
{% if not is_clustered %}
# With each subject as its own cluster, CR2 gives the Bell-McCaffrey degrees of freedom.
cr2_fit <- update(fit, clusters = id, se_type = "CR2")
{% endif %}
check_column(expected, "degrees_of_freedom", {{ cr2_fit }}$df[terms], scale = expected$degrees_of_freedom)
{% endif %}
{% if specification.checks_intervals %}
# Each end takes the t quantile with the tail probability of a normal quantile{{ ", which is adjusted for multiplicity" if model.adjustment }}.
{% if model.has_small_blocks %}
# HC2 can be too small in small blocks, so the interval uses the CR2 standard error.
{% endif %}
compute_half_width <- function(z) qt(pnorm(z), {{ cr2_fit }}$df[terms]) * {{ cr2_fit if model.has_small_blocks else "fit" }}$std.error[terms]
check_column(expected, "low", {{ clip % ("coef(fit)[terms] - compute_half_width(%r)" % model.critical_z[0]) }})
check_column(expected, "high", {{ clip % ("coef(fit)[terms] + compute_half_width(%r)" % model.critical_z[1]) }})
{% elif not model %}
{% elif not specification.checks_degrees_of_freedom %}
# The degrees of freedom and the intervals are not checked: estimatr is too slow for them with this many subjects.
{% elif model.agresti_caffo %}
# The intervals are not checked: they have Agresti and Caffo's correction, which estimatr lacks.
{% elif model.slopes == "separate" %}
# The intervals are not checked: they add the variance from estimating the covariates' mean, which estimatr omits.
{% endif %}
{% endif %}
{% endfor %}

cat("Every effect and standard error agrees with estimates.csv.\n")
{% endif %}
