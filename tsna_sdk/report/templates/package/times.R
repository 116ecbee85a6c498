
# A time to event is analyzed as its pseudo-values, which come from each arm's own Kaplan-Meier curve.
library(survival)
compute_pseudo_values <- function(days, event, horizon) {
  curve <- eval(bquote(survfit(Surv(days, event) ~ 1, data = .(data.frame(days, event)), timefix = FALSE)))
  if (max(days) < horizon && min(curve$surv) > 0) return(NA) # Nothing is extrapolated to the horizon.
  if (!any(event == 1 & days < horizon)) return(horizon)
  as.vector(suppressWarnings(pseudo(curve, times = horizon, type = "rmst")))
}

# Stop unless a treatment's hazard ratio and log-rank p-value agree with the reported ones to six digits.
check_hazards <- function(rows, hazard_ratio, log_rank_p_value) {
  {% if is_clustered %}
  fit <- coxph(Surv(days, event) ~ treated + strata(block), rows, cluster = id, timefix = FALSE)
  p_value <- 2 * pt(-sqrt(drop(fit$rscore)), length(unique(rows$id)) - 2)
  {% else %}
  fit <- coxph(Surv(days, event) ~ treated + strata(block), rows, timefix = FALSE)
  p_value <- pchisq(survdiff(Surv(days, event) ~ treated + strata(block), rows)$chisq, 1, lower.tail = FALSE)
  {% endif %}
  recomputed <- unname(c(exp(coef(fit)), p_value))
  expected <- c(hazard_ratio, log_rank_p_value)
  cat(sprintf("%s: reported %.10g, recomputed %.10g\n", c("hazard ratio", "log-rank p"), expected, recomputed), sep = "")
  if (any(abs(recomputed / expected - 1) > 1e-6)) stop("a hazard ratio or a log-rank test differs")
}
{% for summary in time_summaries %}
{% set name = summary.outcome.name %}
{% set days, event = dataset.columns["days", name], dataset.columns["event", name] %}

for (index in split(which(!is.na(data${{ days }})), data$arm[!is.na(data${{ days }})], drop = TRUE)) {
  data${{ dataset.columns[name] }}[index] <- compute_pseudo_values(data${{ days }}[index], data${{ event }}[index], {{ "%r" % summary.outcome.horizon_days }})
}
{% for treatment, ratio in summary.survival.hazard_ratios.items() if treatment in summary.survival.log_rank_p_values %}
rows <- data[!is.na(data${{ days }}) & data$arm_number %in% c(0, {{ arm_numbers[treatment] }}), ]
check_hazards(
  data.frame(
    id = rows$id, days = rows${{ days }}, event = rows${{ event }}, treated = rows$arm_number > 0,
    block = {% for factor in summary.survival.strata %}{{ "paste(" if loop.first }}rows${{ block_columns[factor] }}{{ ")" if loop.last else ", " }}{% else %}1{% endfor +%}
  ),
  {{ "%r" % ratio.effect }}, {{ "%r" % summary.survival.log_rank_p_values[treatment] }}
)
{% endfor %}
{% endfor %}
