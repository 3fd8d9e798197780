def page_count(items, per_page):
    return len(items) // per_page


def without_drafts(pages):
    for page in pages:
        if page.is_draft:
            pages.remove(page)
    return pages
