"""The parts of the label scheme. `data.scheme` and `data.survey` are the way in."""
