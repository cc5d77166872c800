"""What writes bundles: specs, recipes, the planner and templates."""
