"""Markets, money, auction rules and configuration."""
