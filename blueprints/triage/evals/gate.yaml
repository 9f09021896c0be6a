scorer: names_only

# Real upgrades of an agent nearly always break a few cases. This lets through a change that breaks
# up to 10% of what passes, if it fixes twice as many. With 0, no regression passes.
max_regression_rate: 0.1
min_fixes_per_regression: 2
