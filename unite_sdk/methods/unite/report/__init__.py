"""The report that ends a run: `report.json` and a self-contained `report.html`."""
