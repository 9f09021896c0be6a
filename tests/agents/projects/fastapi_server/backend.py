from fastapi import FastAPI

app = FastAPI()


@app.get("/orders/{order_id}")
def order(order_id: str):
    return {"status": f"{order_id} has shipped"}
