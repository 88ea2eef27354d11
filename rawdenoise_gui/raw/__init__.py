"""Reading RAW files and writing DNGs."""
