"""What becomes of scikit-learn's cases, as patterns for `file::name[parameters]` less `test_`.

The differences are headings of `docs/differences.md`.
"""

LEFT_ASIDE = {
    "uses a deprecated option": [r".*friedman_mse.*"],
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
    ],
    "difference: size limits": [
        "tree::huge_allocations",
        "tree::predict_sparse_int64_indices_raises",
    ],
    "difference: weights": ["bagging::invalid_sample_weight_max_samples_bootstrap_combinations"],
    "depends on scikit-learn's random stream": [
        "tree::importances",
        "forest::importances_asymptotic",
        r"forest::forest_classifier_oob\[True-X3-y3-0.18-\w+-ExtraTreesClassifier\]",
    ],
    "difference: threads": ["forest::backend_respected"],
}
