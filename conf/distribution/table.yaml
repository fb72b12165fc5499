# The rows of data=FILE as the population, with exact risk.
_target_: pacexp.distributions.Table
data: ${data}
target: ${target}
positive: ${positive}
regression: null  # by default, true for a target of more than 20 different numbers
scale: true
# How to read the file, where it leaves doubt; +exp=certify has the same keys.
separator: ${oc.select:separator,null}
decimal: ${oc.select:decimal,null}
encoding: ${oc.select:encoding,null}
header: ${oc.select:header,null}
sheet: ${oc.select:sheet,null}
skip: ${oc.select:skip,[]}
missing: ${oc.select:missing,[]}
text: ${oc.select:text,[]}
ignore: ${oc.select:ignore,[]}
match_case: ${oc.select:match_case,null}
format: ${oc.select:format,null}
