"""A small warehouse and its orders: the codebase that the integration tasks work against."""
