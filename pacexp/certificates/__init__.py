"""How wrong one trained model can be.

Every front takes the same three steps. `adapter.as_model` wraps what the user trained, `assessment.assess`
gives its bounds under the checked `premises`, and the front reports them.
"""
