"""What everything that speaks HTTP shares: the port, the checks of a request, and the server.

A service binds a `Port` early, which loads no HTTP library. Once the brokers are ready it gives
`server.serve` its ASGI application, behind `access.AccessMiddleware`.
"""
