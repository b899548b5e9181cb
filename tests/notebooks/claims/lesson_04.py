PARAMETERS = {"size": 2000}

auc = {name: leak.select("rmia", "all").auc.item() for name, leak in leaks.items()}
assert auc.pop("no defence") > max(auc.values()) + 0.05
assert auc["early stopping"] > leaks["early stopping"].select("loss", "all").auc.item()
assert max(auc[name] for name in private_models) < 0.54
exact, hiding = advantages.values()
assert hiding["loss"] > exact["loss"] / 2
assert abs(hiding["rule"] - exact["rule"]) < 0.01
assert "tie" in hidden.tpr_at(0.01).reason.iloc[1]
assert spent <= 3
assert bounds["no defence"].lower > 1
assert all(bounds[name].lower < promise for name, promise in promised.items())
