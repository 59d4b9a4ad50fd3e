"""The API objects of kubernetes:control, and the Helm releases of kubernetes:client."""
