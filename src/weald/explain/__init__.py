"""Why a model answers as it does: importances, SHAP values and partial dependence."""
