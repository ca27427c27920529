"""What the routes share: middleware, dependencies, errors and the OpenAPI document."""
