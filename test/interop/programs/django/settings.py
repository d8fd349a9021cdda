import os

INSTALLED_APPS = ["django_stomp", "shop"]

STOMP_SERVER_HOST = "127.0.0.1"
STOMP_SERVER_PORT = os.environ["STOMP_PORT"]
STOMP_SERVER_USER = "guest"
STOMP_SERVER_PASSWORD = "guest"
STOMP_SERVER_VHOST = "/"
STOMP_WAIT_TO_CONNECT = 0
STOMP_DURABLE_TOPIC_SUBSCRIPTION = "DURABLE_NAME" in os.environ
STOMP_LISTENER_CLIENT_ID = STOMP_SUBSCRIPTION_ID = os.environ.get("DURABLE_NAME")

LOGGING = {
    "version": 1,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "loggers": {"django_stomp": {"handlers": ["console"], "level": "DEBUG"}},
}
