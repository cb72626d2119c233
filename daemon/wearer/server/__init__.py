"""The daemon: it receives live streams, identifies their wearers and archives their samples."""
