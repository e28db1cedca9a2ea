"""The ways to write an expression's numbers as a model's tokens. `table` names them."""
