"""Readers for folders, manifests and the split files of public data sets."""

from skcl.datasets._class_files import read_classes
from skcl.datasets._corrections import read_corrections, read_image_list
from skcl.datasets._digits import load_digit_domains
from skcl.datasets._imageset import ImageSet, plain_name
from skcl.datasets._labels import without_point
from skcl.datasets._load import load_images
from skcl.datasets._splitfiles import LIST_FILES, load_coop_split, load_list_file
from skcl.datasets._tables import as_spreadsheet_text
from skcl.datasets._tag_lists import labels_in_lists
from skcl.datasets._templates import read_templates
from skcl.datasets._unpacked import folders_with, unpacked_folders
from skcl.datasets._walking import is_empty_folder, is_litter

__all__ = ["ImageSet", "load_coop_split", "load_digit_domains", "load_images", "load_list_file"]
