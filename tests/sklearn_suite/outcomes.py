"""What becomes of scikit-learn's cases, as patterns for `file::name[parameters]` less `test_`.

The differences are headings of `docs/differences.md`.
"""

LEFT_ASIDE = {
    "uses a deprecated option": [
        r".*friedman_mse.*",
        "gradient_boosting::criterion_param_deprecation",
    ],
    "uses private names": [
        "tree::build_pruned_tree_(py|infinite_loop)",
        "tree::categorical_(preprocessor_preserves_feature_order|features_mixed_containers)",
        "tree::fit_categorical_missing_values",
        "tree::random_splitter_(high_cardinality_)?categorical",
        "(tree|forest)::fit_categorical_raw_labels_are_reencoded",
        "forest::categorical_from_dtype_propagated_to_trees",
        "forest::class_weights_forest",
        "forest::forest_multioutput_integral_regression_target",
        "forest::max_samples_geq_one",
        "forest::mse_criterion_object_segfault_smoke_test",
        "forest::oob_not_computed_twice",
        "forest::validate_y_class_weight",
        "bagging::max_samples_consistency",
        "gradient_boosting::(check_inputs_predict_stages|max_feature_regression|huber_overfit)",
        "gradient_boosting::(should_stop|check_interaction_cst|small_trainset|custom_loss)",
        "gradient_boosting::(max_depth_max_leaf_nodes|single_node_trees|sample_weight_effect)",
        "gradient_boosting::binning_train_validation_are_separated",
        "gradient_boosting::categorical_(encoding_strategies|different_order_same_model)",
        "gradient_boosting::dataframe_categorical_results_same_as_ndarray",
        "gradient_boosting::early_stopping_with_sample_weights",
        "gradient_boosting::raw_predict_is_called_with_custom_scorer",
    ],
}

EXPECTED_FAILURES = {
    "difference: full precision": [
        r"tree::almost_constant_feature\[(?!ExtraTreeClassifier).*",
        "tree::big_input",
    ],
    "difference: infinities": ["bagging::bagging_(regressor|classifier)_with_missing_inputs"],
    "difference: missing values": [
        "tree::missing_value_errors",
        r"tree::random_splitter_missing_values_uses_non_missing_min_max\[single-non-missing\]",
    ],
    "difference: categories": [
        "tree::error",
        "tree::decision_tree_best_splitter_rejects_categorical_limits",
        "tree::fit_categorical_with_absolute_error",
        "forest::categorical_absolute_error_unsupported",
        "forest::extratrees_high_cardinality_categorical",
        "forest::warm_start_with_categorical_features_raises",
        "gradient_boosting::(categorical_bad_encoding|dataframe_categorical)_errors",
        r"gradient_boosting::unknown_categories_nan\[-1-\w+-HistGradientBoostingRegressor-True\]",
    ],
    "difference: size limits": [
        "tree::huge_allocations",
        "tree::predict_sparse_int64_indices_raises",
    ],
    "difference: weights": ["bagging::invalid_sample_weight_max_samples_bootstrap_combinations"],
    "depends on scikit-learn's random stream": [
        "tree::importances",
        "gradient_boosting::oob_improvement",
        "gradient_boosting::(squared|multinomial)_error_exact_backward_compat",  # through ties
    ],
    "difference: early stopping": ["gradient_boosting::early_stopping_stratified"],
    "difference: AdaBoost": ["weight_boosting::sample_weights_infinite"],
    "difference: threads": ["forest::backend_respected"],
}
