PARAMETERS = {"size": 8}

assert findings
assert "ignores threat.targeted" in repr(findings)
assert outcome.metrics["adversarial_mean_categorical_accuracy"] == [outcome.result.robust_accuracy]
assert batched.robust_accuracy <= outcome.result.robust_accuracy < batched.table.clean_accuracy[0]
assert "jump_then_step" in playground.controls["attack"].options
