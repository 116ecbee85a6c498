{% from "package/headings.txt" import format_heading %}
{% macro wrap(items) %}{{ items | batch(5) | map("join", " ") | join(" ///\n    ") }}{% endmacro %}
{% macro regress(specification, variable, covariates) -%}
{% set regression = specification.regression %}
regress {{ variable }} ib0.arm_number
{%- if covariates and regression.fit.has_separate_slopes[0] %}##c.({{ wrap(covariates) }})
{%- elif covariates %} {{ wrap(covariates) }}{% endif %}
{{- " i.block" if regression.block_factors }} [aweight = weight], {{
  "vce(hc2 stratum_id, dfadjust)" if regression.blocking.clusters_by_stratum else "vce(hc2 id, dfadjust)" if is_clustered else "vce(hc2)" }}
{%- endmacro %}
* Fits the regressions behind estimates.csv to data.csv. Run it in this directory, with: do analysis.do
* This file has not been tested in Stata. analysis.R is tested, and checks each estimate.
* The effects should be equal. The standard errors may differ a little, since programs weight HC2 and CR2 differently.
version {{ 18 if is_clustered else 16 }}
import delimited using "data.csv", clear varnames(1) case(preserve) asdouble bindquotes(strict) encoding("utf-8")
{% for specification in specifications %}
{% set kind, regression = specification.kind, specification.regression %}
{% set outcome = dataset.get_column(specification.variable) %}
{% set take_up = kind == "cace" and dataset.columns[regression.design.outcome_named(regression.design.take_up).name] %}
{% set subgroup = specification.subgroup_variable and dataset.columns["subgroup", specification.subgroup_variable] %}
{% set covariates = dataset.list_columns(specification.terms) %}

* {{ format_heading(specification, dataset) }}

preserve
{% if kind == "attrition" %}
generate double y = missing({{ dataset.columns.get(("days", specification.variable), outcome) }})
{% else %}
keep if !missing({{ outcome }}){{ " & in_balance == 1" if kind == "balance" and dataset.has_balance_rows }}
generate double y = {{ outcome }}
{% endif %}
{% if specification.outcome and specification.outcome.cap %}
* Winsorize at the pooled percentiles, unless they are equal.
sort y
local offset = round({{ capped_share }} * (_N - 1))
scalar lower_limit = y[1 + `offset']
scalar upper_limit = y[_N - `offset']
replace y = clip(y, scalar(lower_limit), scalar(upper_limit)) if scalar(lower_limit) < scalar(upper_limit)
{% endif %}
{% if subgroup %}
keep if {{ subgroup }} == {{ specification.subgroup_code }}
{% endif %}
{% if take_up %}
keep if !missing({{ take_up }})
{% endif %}
{% if regression.block_factors %}
egen long block = group({% for factor in regression.block_factors %}{{ block_columns[factor] }}{{ " " if not loop.last }}{% endfor %})
{% else %}
generate byte block = 1
{% endif %}
{% if regression.blocking.clusters_by_stratum %}
egen long stratum_id = group({{ stratum_columns | join(" ") }})
{% endif %}
* The weight is the block's size over the arm's count in the block{{ ", both counted in clusters" if is_clustered }}.
bysort id: generate double unit_share = 1 / _N
egen double block_size = total(unit_share), by(block)
egen double arm_size = total(unit_share), by(block arm_number)
generate double weight = block_size / arm_size{{ " * unit_share" if weighs_clusters_equally }}
{% if last_periods %}
* Divide by the number of arms that enrolled in the row's period.
replace weight = weight / ({{ arm_count }}{% for period in last_periods %} - (period > {{ period }}){% endfor %})
{% endif %}
{% if covariates %}
* Replace missing values by the mean of the others, and center.
foreach covariate of varlist {{ wrap(covariates) }} {
    recast double `covariate'
    summarize `covariate', meanonly
    replace `covariate' = r(mean) if missing(`covariate')
    summarize `covariate'{{ " [aweight = unit_share]" if weighs_clusters_equally }}, meanonly
    replace `covariate' = `covariate' - r(mean)
}
{% endif %}
{{ regress(specification, "y", covariates) }}
{% if take_up %}
estimates store reduced_form
{{ regress(specification, take_up, covariates) }}
estimates store first_stage
generate double y_residual = .
{% endif %}
{% for contrast in specification.contrasts %}
* Row {{ contrast.row_number }} of estimates.csv: effect {{ "%.7g" % contrast.record.effect }}, standard error {{ "%.7g" % contrast.record.standard_error }}
{% if take_up %}
{% set term = "%d.arm_number" % contrast.weights | first %}
estimates restore first_stage
scalar take_up_effect = _b[{{ term }}]
estimates restore reduced_form
scalar wald_ratio = _b[{{ term }}] / scalar(take_up_effect)
replace y_residual = y - scalar(wald_ratio) * {{ take_up }}
quietly {{ regress(specification, "y_residual", covariates) }}
display "effect " scalar(wald_ratio) ", standard error " _se[{{ term }}] / abs(scalar(take_up_effect))
{% else %}
lincom {% for number, weight in contrast.weights.items() %}{{ (" - " if weight < 0 else " + ") if not loop.first else "-" if weight < 0 }}{{ "%.17g * " % weight | abs if weight | abs != 1 }}{{ number }}.arm_number{% endfor +%}
{% endif %}
{% endfor %}
restore
{% endfor %}
