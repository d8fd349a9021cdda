from django.core.management.base import BaseCommand, CommandError
from django_stomp.builder import build_publisher


class Command(BaseCommand):
    help = "Orders every item of a basket, or none. Each basket is a list with commas."

    def add_arguments(self, parser):
        parser.add_argument("destination")
        parser.add_argument("baskets", nargs="+")

    def handle(self, destination, baskets, **options):
        with build_publisher().auto_open_close_connection() as publisher:
            for basket in baskets:
                try:
                    self.order(publisher, destination, basket.split(","))
                except CommandError as error:
                    self.stdout.write(f"> {error}")

    def order(self, publisher, destination, items):
        with publisher.do_inside_transaction():
            for item in items:
                if item == "unicorn":
                    raise CommandError("no unicorns")
                publisher.send({"item": item}, destination)
