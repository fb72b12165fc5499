"""Bound the risk of one trained model.

Every front takes the same steps. `adapter.as_model` wraps what the user trained, `premises.check_premises`
examines the rows, `assessment.assess` gives the bounds, and the front reports them.
"""
