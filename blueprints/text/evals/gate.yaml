# No case that passes on main may break.
max_regression_rate: 0
