//! Properties of the backtest as a whole.
