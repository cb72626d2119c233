"""The privacy audit: measures defences against observers who retrain on the transformed samples."""
